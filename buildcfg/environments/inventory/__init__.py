"""What is installed in an environment, and whether its files are as their installer left them."""
