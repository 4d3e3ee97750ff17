"""What is particular to a Windows bundle: where its DLLs go, and its launcher."""
