"""Interprets the static initialisers of a modelled process. Nothing that it reads is executed.

The modules here run initialisers, choose among them and make control runs, on any system. `linux/`
and `windows/` map their files, find their initialisers and stand in for their kernels. The
processor is behind `native/cpu.h`.
"""
