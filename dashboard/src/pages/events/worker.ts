// The entry of tail.js, the shared worker.
import { serve } from './hub';

addEventListener('connect', (event) => (event as MessageEvent).ports.forEach(serve));
