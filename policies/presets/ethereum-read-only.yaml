# Read an Ethereum node over JSON-RPC. No sending, signing or administration.
version: 1
network_policies:
  ethereum-read-only:
    endpoints:
      - host: HOST
        port: 443
        addresses: public
        protocol: json-rpc
        enforcement: enforce
        rules:
          - allow: { method: eth_blobBaseFee }
          - allow: { method: eth_blockNumber }
          - allow: { method: eth_call }
          - allow: { method: eth_chainId }
          - allow: { method: eth_estimateGas }
          - allow: { method: eth_feeHistory }
          - allow: { method: eth_gasPrice }
          - allow: { method: eth_getBalance }
          - allow: { method: eth_getBlockByHash }
          - allow: { method: eth_getBlockByNumber }
          - allow: { method: eth_getBlockReceipts }
          - allow: { method: eth_getCode }
          - allow: { method: eth_getLogs }
          - allow: { method: eth_getProof }
          - allow: { method: eth_getStorageAt }
          - allow: { method: eth_getTransactionByHash }
          - allow: { method: eth_getTransactionCount }
          - allow: { method: eth_getTransactionReceipt }
          - allow: { method: eth_maxPriorityFeePerGas }
          - allow: { method: eth_syncing }
          - allow: { method: net_version }
          - allow: { method: web3_clientVersion }
    binaries: [{ path: "/**" }]
