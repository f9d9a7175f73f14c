from gillespie_dask.cli.main import main

main()
