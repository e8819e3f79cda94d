import type { Asked } from '../../ui/action';

type Sentences = (string | false | null | undefined)[];

/**
 * A question about one job. `text` says what happens to the job, and `warnings` what happens to its steps and to other
 * jobs. If there is nothing to say, there is no question.
 */
export function questionOf(title: string, text: Sentences, warnings: Sentences): Asked | undefined {
  const [own, others] = [text.filter(Boolean).join(' '), warnings.filter(Boolean)];
  if (!own && others.length === 0) return undefined;
  const detail = (
    <>
      {own && <p>{own}</p>}
      {others.map((warning) => (
        <p key={warning} class="fate">
          {warning}
        </p>
      ))}
    </>
  );
  return { title, detail, harmless: !own };
}
