import { ApiError, Unanswered } from '../api/client';

/** The report of a change that threw. A change that got no answer is not said to have failed. */
export function reportFailure(label: string, error: unknown): string {
  return `${label} ${error instanceof Unanswered ? 'got no answer' : 'failed'}. ${ApiError.from(error).message}`;
}

/** An error that a dialog shows, about what was typed into the field with this label. */
export function refusal(label: string, text: string, hint: string): ApiError {
  return new ApiError('invalid_argument', `${label}: “${text}” will not do. ${hint}`);
}
