strata_add_folders(.)
