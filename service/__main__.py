from adesn.service.cli import main

main()
