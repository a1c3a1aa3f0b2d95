"""Real PostgreSQL, ClickHouse and DuckDB for the end-to-end tests and the benchmark."""
