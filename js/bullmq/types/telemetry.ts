// What a tracing library, such as bullmq-otel, implements.
import type { SpanKind } from '../enums.js';

type OneOrList<Value> = Value | (Value | null | undefined)[];

export type AttributeValue = OneOrList<string> | OneOrList<number> | OneOrList<boolean>;

export interface Attributes {
  [name: string]: AttributeValue | undefined;
}

/** Seconds and nanoseconds, milliseconds, or a date. */
export type Time = [number, number] | number | Date;

export type ExceptionType = { code?: string | number; name?: string; message?: string; stack?: string } & (
  | { code: string | number }
  | { name: string }
  | { message: string }
);

export type Exception = string | ExceptionType;

export interface SpanOptions {
  kind: SpanKind;
}

export interface Span<Context = any> {
  addEvent(name: string, attributes?: Attributes): void;
  end(): void;
  recordException(exception: Exception, time?: Time): void;
  setAttribute(name: string, value: AttributeValue): void;
  setAttributes(attributes: Attributes): void;
  setSpanOnContext(context: Context): Context;
}

export interface Tracer<Context = any> {
  startSpan(name: string, options?: SpanOptions, parent?: Context): Span;
}

export interface ContextManager<Context = any> {
  active(): Context;
  fromMetadata(context: Context, metadata: string): Context;
  getMetadata(context: Context): string;
  root?(): Context;
  with<Work extends (...args: any[]) => any>(context: Context, work: Work): ReturnType<Work>;
}

export interface MetricOptions {
  description?: string;
  unit?: string;
}

export interface Counter {
  add(amount: number, attributes?: Attributes): void;
}

export interface Gauge {
  record(amount: number, attributes?: Attributes): void;
}

export interface Histogram extends Gauge {}

export interface Meter {
  createCounter(name: string, options?: MetricOptions): Counter;
  createGauge?(name: string, options?: MetricOptions): Gauge;
  createHistogram(name: string, options?: MetricOptions): Histogram;
}

export interface Telemetry<Context = any> {
  contextManager: ContextManager;
  meter?: Meter;
  tracer: Tracer<Context>;
}
