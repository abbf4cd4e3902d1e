from bisect_deps.cli import main

main()
