"""Reading CSV, Excel and Parquet."""
