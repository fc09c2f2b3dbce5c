"""The basis functions, standard deviations and covariance factors of the built-in processes."""
