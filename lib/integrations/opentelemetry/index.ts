// The entry point `prism-harness-native/opentelemetry`.
import { trace, type TracerProvider } from '@opentelemetry/api';
import type { AgentRuntime } from '../../agent/agent-runtime.js';
import type { RuntimeObserver } from '../../agent/observer.js';
import * as check from '../../internal/arguments.js';
import { TurnSpans } from './turn-spans.js';

export interface InstrumentOptions {
  /** Records prompts, answers, tools' arguments and results, and errors' messages. Default false. */
  captureContent?: boolean;
  /** The default is the global one. */
  tracerProvider?: TracerProvider;
}

/** Traces the turns that `runtime` starts from now on, in place of any earlier call. Returns a function that stops it. */
export function instrument(runtime: AgentRuntime, options: InstrumentOptions = {}): () => void {
  if (typeof runtime?.observe !== 'function') throw check.mustBe('runtime', 'an AgentRuntime', runtime);
  check.knownOptions('options', options, ['captureContent', 'tracerProvider']);
  const { captureContent = false, tracerProvider = trace } = options;
  check.boolean('captureContent', captureContent);
  if (typeof tracerProvider?.getTracer !== 'function') {
    throw check.mustBe('tracerProvider', 'a TracerProvider', tracerProvider);
  }

  const observer: RuntimeObserver = (turn, work) => {
    // The global provider may be registered after this call.
    const spans = new TurnSpans(tracerProvider.getTracer('prism-harness-native'), captureContent, turn);
    return spans.run(() => work(spans));
  };
  return runtime.observe(observer);
}
