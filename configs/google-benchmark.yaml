# yaml-language-server: $schema=../docs/spec.schema.json
# c = a + b as an OpenMP loop, from cpp/parallel_add.cpp. Build it first, with `make cpp`.
name: google-benchmark
benchmark: {google_benchmark: ../build/parallel_add}
threads: [1, 2, 4]
