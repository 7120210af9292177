"""What a person is told, in finished words and figures. The page and the terminal only draw it."""
