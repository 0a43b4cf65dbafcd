from regleta.cli import main

main()
