"""The Faust app: topics, tables, the ingest and recovery agents, and web views."""
