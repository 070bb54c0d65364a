package interop

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/lotus/storage/sealer/sealtasks"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// overheadTarget is how much longer a C2 may take through the worker than by gRPC.
const overheadTarget = time.Second

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

// BenchmarkC2 times a 32 GiB C2 from the caller to the daemon and back, by gRPC and through the Lotus worker in
// turn. It is sent as another miner's, so the daemon reads and parses all of it and then refuses it.
func BenchmarkC2(b *testing.B) {
	const otherMiner = minerID + 1
	path := filepath.Join(b.TempDir(), "porep.json")
	check(b, precast(b, "sample", "porep-32g", "--out", path).Run())
	asked := readRequest(b, path)

	m := startMiner(b)
	daemonAddress := freeAddress(b)
	startDaemon(b, daemonAddress)
	m.startWorker(freeAddress(b), daemonAddress, b.TempDir())

	client := dialAsCurio(b, daemonAddress)
	message := client.proveRequest(b, asked)
	submit := field(message, "submit").Message()
	submit.Set(submit.Descriptor().Fields().ByName("miner_id"), protoreflect.ValueOfUint64(uint64(otherMiner)))

	w := m.workerFor(sealtasks.TTCommit2)
	commit1Out := asked.commit1Out(b)
	sector := asked.sector(abi.RegisteredSealProof(asked.RegisteredProof))
	sector.ID.Miner = otherMiner

	var direct, throughWorker []time.Duration
	for b.Loop() {
		began := time.Now()
		_, refusal := client.call(b.Context(), "Prove", message)
		direct = append(direct, time.Since(began))

		began = time.Now()
		id, err := w.SealCommit2(b.Context(), sector, commit1Out)
		check(b, err)
		var given []answer
		m.until("the call was answered", func() bool {
			given = m.answers[id]
			return given != nil
		})
		throughWorker = append(throughWorker, time.Since(began))

		reason := status.Convert(refusal).Message()
		if !strings.Contains(reason, "replica_id") || given[0].err == nil || given[0].err.Message != reason {
			b.Fatalf("the two answers are %v and %+v", refusal, given[0].err)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.Logf("a C2 of %.0f MB, median of %d: %.2f s by gRPC, %.2f s through the worker",
		float64(len(asked.VanillaProof))/1e6, b.N, median(direct).Seconds(), median(throughWorker).Seconds())
	if median(throughWorker) > median(direct)+overheadTarget {
		b.Errorf("the worker adds more than %v", overheadTarget)
	}
}
