agent: {num_quantiles: 4, acting_quantiles: 2, batch_size: 128, learning_rate: 5e-3}
