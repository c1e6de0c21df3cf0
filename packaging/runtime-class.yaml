# Lets a pod choose Cordon with `runtimeClassName: cordon`. Each node that runs such pods needs
# /usr/bin/cordon and the handler in containerd.toml. If only some have them, add
# `scheduling.nodeSelector`.
#
#   kubectl apply -f runtime-class.yaml
#
# The pod annotation `dev.cordon.isolation: kvm`, or `microvm`, raises the tier.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: cordon
handler: cordon
