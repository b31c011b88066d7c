/** As much of Expo as `native.ts` uses, so that building the SDK does not take Expo's 400 MB. */

declare module "expo-sqlite" {
  export interface SQLiteDatabase {
    execAsync(source: string): Promise<void>;
    getAllAsync<T>(source: string, parameters: (string | Uint8Array)[]): Promise<T[]>;
    runAsync(source: string, parameters: (string | Uint8Array)[]): Promise<unknown>;
  }
  export function openDatabaseAsync(name: string): Promise<SQLiteDatabase>;
}

declare module "expo-crypto" {
  export function getRandomValues(bytes: Uint8Array): Uint8Array;
}

declare module "expo/fetch" {
  export const fetch: typeof globalThis.fetch;
}
