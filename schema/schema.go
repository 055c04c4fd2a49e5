// Package schema holds the database migrations.
package schema

import "embed"

// Migrations are written once, in PostgreSQL's spelling; the store respells them for SQLite.
//
//go:embed migrations/*.sql
var Migrations embed.FS
