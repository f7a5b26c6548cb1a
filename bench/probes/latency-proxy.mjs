// Relays to a server on loopback, late. It has a process of its own, so that neither side's event loop delays it.
import { latencyProxy } from '../../__test__/support/latency.mjs';

const [port, roundTripMillis] = process.argv.slice(2).map(Number);
process.send((await latencyProxy(port, roundTripMillis)).port);
process.on('disconnect', () => process.exit());
