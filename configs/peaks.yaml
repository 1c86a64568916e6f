devices: []
