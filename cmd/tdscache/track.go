package main

import "github.com/tdscache/tdscache/internal/operator/admin"

type trackCommand struct {
	Backend      backendFlag `embed:""`
	Database     string      `placeholder:"NAME" help:"Default: the one in the tables' names, or in the connection string."`
	VersionTable bool        `help:"Use tdscache.table_versions even where Change Tracking can be had."`
	Tables       []string    `arg:"" name:"table" help:"Names such as dbo.sales. A view stands for the tables that it reads."`
}

func (c *trackCommand) Run(in *invocation) error {
	backend, err := c.Backend.parse()
	if err != nil {
		return err
	}
	return admin.Track(in.ctx, backend, admin.TrackOptions{Database: c.Database, Tables: c.Tables, VersionTable: c.VersionTable}, in.stdout)
}
