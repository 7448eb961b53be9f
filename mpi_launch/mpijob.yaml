# Runs a plan on Kubernetes, through Kubeflow's MPI Operator. NEVER RUN: no cluster has tried it.
#
#   kubectl apply -f mpijob.yaml
#   kubectl logs -f job/culprit-launcher
#
# The image needs Culprit, Open MPI, the CUDA libraries, and an sshd set up as the operator requires.
# Rank 0 runs in a worker pod and writes the run file, so all pods mount one ReadWriteMany volume.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: culprit
spec:
  slotsPerWorker: 8
  # A worker pod that is still starting would be reported as absent.
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    backoffLimit: 0 # a failed test is a result, not something to try again
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: launcher
              image: YOUR-IMAGE
              workingDir: /results
              command: [culprit, launch, acceptance, --hostfile, /etc/mpi/hostfile]
              volumeMounts:
                - {name: results, mountPath: /results}
          volumes:
            - {name: results, persistentVolumeClaim: {claimName: culprit-results}}
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: YOUR-IMAGE
              # Findings should name the machine, not the pod, and sshd passes on no variables of its own.
              command: [sh, -c, 'exec /usr/sbin/sshd -De -o "SetEnv=CULPRIT_NODE=$NODE"']
              env:
                - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
              resources:
                limits: {nvidia.com/gpu: 8}
              volumeMounts:
                - {name: results, mountPath: /results}
                - {name: shared-memory, mountPath: /dev/shm}
          volumes:
            - {name: results, persistentVolumeClaim: {claimName: culprit-results}}
            # NCCL needs more than a container's 64 MiB.
            - {name: shared-memory, emptyDir: {medium: Memory}}
