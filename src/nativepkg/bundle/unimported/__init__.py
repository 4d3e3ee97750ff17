"""What ships though nothing imports it: plugins, helper programs and the data of packages."""
