// Package tds reads and writes the Tabular Data Stream protocol of SQL Server,
// for both roles. Section numbers in its comments are those of [MS-TDS].
//
// Encoders append to a slice. Decoders check every length, and the byte slices
// in what they return point into their input unless they say otherwise.
//
// [MS-TDS]: https://learn.microsoft.com/openspecs/windows_protocols/ms-tds/
package tds
