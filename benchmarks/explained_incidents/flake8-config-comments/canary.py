print("Nothing here needs a linter's attention.")
