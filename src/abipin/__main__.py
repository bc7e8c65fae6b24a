from abipin.cli import main

main()
