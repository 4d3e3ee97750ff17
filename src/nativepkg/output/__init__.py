"""What is written: folders, archives, conda packages, the SBOM, and views of a report."""
