"""The command line: tables in, tables and a report out."""
