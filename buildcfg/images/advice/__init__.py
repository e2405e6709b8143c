"""What an image adds to a fault: the layers behind it, and a cure for the Dockerfile."""
