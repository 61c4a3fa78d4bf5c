//go:build race

package insights

const raceDetector = true
