"""Print what the package needs to run, a requirement to a line."""

from configparser import ConfigParser

setup = ConfigParser()
setup.read("setup.cfg")
print(setup["options"]["install_requires"])
