/* Sum the ranks' numbers.
 *
 *   mpicc -o allreduce allreduce.c
 *   berth launch --for mpi -- ./allreduce
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
	int rank, size, sum, length;
	char node[MPI_MAX_PROCESSOR_NAME];
	const char *gpu = getenv("CUDA_VISIBLE_DEVICES");

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	MPI_Get_processor_name(node, &length);
	MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	printf("rank %d of %d on %s, GPU %s: the sum is %d\n", rank, size, node, gpu ? gpu : "none", sum);
	return MPI_Finalize();
}
