"""What a release offers, and how much of that its clients can rely on."""
