"""Reading CSV, Excel, Parquet and fixed width."""
