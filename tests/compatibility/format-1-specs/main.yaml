schedule: "30 2 * * *"
sweeps: [tracked.yaml]
labels: {team: kernels}
