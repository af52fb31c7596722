from mnistnn.cli import main

main()
