agent: {learning_rate: 4e-3}
