checks: [{check: gemm}]
