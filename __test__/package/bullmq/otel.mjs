// Prints the spans and the metrics of one job.
import { metrics } from '@opentelemetry/api';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { Queue, Worker } from 'bullmq';
import { BullMQOtel } from 'bullmq-otel';

const [exporter, reader] = [new InMemorySpanExporter(), new (class extends MetricReader {})()];
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));

const telemetry = new BullMQOtel({ tracerName: 'app', meterName: 'app', enableMetrics: true });
const options = { connection: { url: process.argv[2] }, telemetry };
const [queue, worker] = [new Queue('mail', options), new Worker('mail', async () => 'sent', options)];
const completed = new Promise((resolve) => worker.on('completed', resolve));
await queue.add('welcome', {});
await completed;
await Promise.all([worker.close(), queue.close()]);

const spans = exporter.getFinishedSpans();
const { traceId } = spans.find(({ name }) => name.startsWith('add')).spanContext();
const trace = spans.filter((span) => span.spanContext().traceId === traceId).map(({ name }) => name);
const measured = (await reader.collect()).resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
console.log(
  JSON.stringify({ trace: trace.sort(), metrics: measured.map((it) => it.descriptor.name).sort() }),
);
