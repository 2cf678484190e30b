from adraster.cli import main

main()
