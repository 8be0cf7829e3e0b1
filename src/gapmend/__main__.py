from gapmend.cli import main

main()
