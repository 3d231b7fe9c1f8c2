from fairtrial.cli.main import main

main()
