"""The presentation of results: tables, charts and the HTML report."""
