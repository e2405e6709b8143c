. "$SRC/../common.sh"
pip_environment
wheels pillow==11.0.0
unpack robot/packages --python-version 3.10 pillow==9.5.0
rm -r robot/packages/*.dist-info
echo "import sys; sys.path.insert(0, '$PWD/robot/packages')" >$site/robot.pth
