"""Turns remedies into commands for the installer that the environment was made with."""
