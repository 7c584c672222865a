"""Read tables of any content from delimited text, Parquet, workbooks and statistical formats."""
