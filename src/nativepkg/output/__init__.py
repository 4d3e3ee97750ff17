"""What is written: the folder, the zip, and views of a report."""
