"""Write results to files: tables, AnnData, saved views and the HTML report."""
