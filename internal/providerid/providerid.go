// Package providerid names berth's own providers, for the parts that do not link them.
package providerid

// Own has their ids, whether or not a server has them.
var Own = []string{"local", "docker", "e2b", "mastra-e2b", "device", "windows-sandbox", "node-permission"}
